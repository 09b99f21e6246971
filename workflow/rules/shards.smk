"""The datasets under `shards` do their work on each node in several jobs, whose results are then joined."""

SHARD = f"{GCN}/shards/{{shard}}"

shard_counts = {name: shards_by_size(entry) for name, entry in OWN.items()} | config["shards"]
config["shards"] = {name: count for name, count in shard_counts.items() if count > 1}


use rule sample_reference as sample_reference_shard with:
    output:
        moments=f"results/{SHARD}/moments/{REFERENCE}.npz",
    log:
        f"results/logs/sample_reference_shard/{SHARD}.log",
    benchmark:
        f"results/benchmarks/sample_reference_shard/{SHARD}.tsv"


use rule propagate_moments as propagate_shard with:
    input:
        dataset=DATASET,
        noise=NOISE,
        model=GCN_FILE,
        reference=rules.sample_reference_shard.output.moments,
    output:
        moments=f"results/{SHARD}/moments/{{method}}.npz",
    log:
        f"results/logs/propagate_shard/{SHARD}/{{method}}.log",
    benchmark:
        f"results/benchmarks/propagate_shard/{SHARD}/{{method}}.tsv"


use rule propagate_shard as sample_shard with:
    wildcard_constraints:
        method="sampling",
    resources:
        **requests("propagate_moments"),
        device=DEVICE,


use rule smooth_cohen as smooth_shard with:
    output:
        radii=f"results/{SHARD}/radii/cohen.npz",
    log:
        f"results/logs/smooth_shard/{SHARD}.log",
    benchmark:
        f"results/benchmarks/smooth_shard/{SHARD}.tsv"


use rule smooth_tuned as smooth_tuned_shard with:
    output:
        radii=f"results/{SHARD}/radii/cohen-tuned.npz",
    log:
        f"results/logs/smooth_tuned_shard/{SHARD}.log",
    benchmark:
        f"results/benchmarks/smooth_tuned_shard/{SHARD}.tsv"


use rule certify_nodes as certify_shard with:
    output:
        radii=f"results/{SHARD}/radii/certificates.npz",
    log:
        f"results/logs/certify_shard/{SHARD}.log",
    benchmark:
        f"results/benchmarks/certify_shard/{SHARD}.tsv"


use rule attack_nodes as attack_shard with:
    output:
        radii=f"results/{SHARD}/radii/attack.npz",
    log:
        f"results/logs/attack_shard/{SHARD}.log",
    benchmark:
        f"results/benchmarks/attack_shard/{SHARD}.tsv"


rule join_shards:
    """The file that one job would have written."""
    wildcard_constraints:
        dataset="|".join(config["shards"]) or "(?!)",
        result="moments/[a-z0-9-]+|radii/(?:cohen|cohen-tuned|certificates|attack)",
    input:
        shards=shard_files,
        reference=reference_of_shards,
    output:
        joined=f"results/{GCN}/{{result}}.npz",
    log:
        f"results/logs/join_shards/{GCN}/{{result}}.log",
    benchmark:
        f"results/benchmarks/join_shards/{GCN}/{{result}}.tsv"
    resources:
        **requests("certify_theorem1"),
    conda:
        "../../envs/cpu.yaml"
    shell:
        run_script(
            "join_shards",
            "--shards {input.shards:q} --reference {input.reference:q} --out {output.joined:q}",
        )


ruleorder: join_shards > sample_reference > sample_moments > propagate_dense > propagate_moments
ruleorder: join_shards > smooth_cohen > smooth_tuned > certify_nodes > attack_nodes
