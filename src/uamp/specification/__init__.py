"""What a certificate proves and an attack refutes: a claim about the outputs, against an attacker."""
