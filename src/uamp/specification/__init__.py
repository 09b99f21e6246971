"""What a certificate proves and an attack refutes: the margins, under a threat model."""
