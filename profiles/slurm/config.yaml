# snakemake --profile profiles/slurm. docs/reproduction/cluster.md explains it.
executor: slurm
jobs: 100 # In the queue at once.
cores: 2 # For one group of small jobs.
retries: 2 # Each asks for twice the memory and time.
latency-wait: 60

# The other jobs go to the cluster's default partition, unless you name one:
# default-resources: {slurm_partition: cpu, slurm_account: my-lab}

set-resources:
  # On a cluster without GPUs:  &gpu {device: cpu}
  # Where it wants --gres:      &gpu {device: gpu, slurm_partition: gpu, gres: "gpu:1"}
  train_gcn: &gpu {device: gpu, slurm_partition: gpu, gpu: 1}
  train_sgc: *gpu
  bound_test_error: *gpu
  sample_reference: *gpu
  sample_reference_shard: *gpu
  sample_moments: *gpu
  sample_shard: *gpu
  propagate_dense: *gpu
  smooth_cohen: *gpu
  smooth_shard: *gpu
  smooth_tuned: *gpu
  smooth_tuned_shard: *gpu
  cross_validate_gin: *gpu
  train_classifier: *gpu

groups:
  read_dataset: prepare
  read_own_dataset: prepare
  generate_toy: prepare
  generate_synthetic: prepare
  generate_unseen: prepare
  reduce_features: prepare
  inject_relative_noise: prepare
  inject_synthetic_noise: prepare
  inject_own_noise: prepare
  split_nodes: prepare
  choose_test_nodes: prepare
  read_graph_set: prepare
  generate_graph_set: prepare
  share_model: share
  change_signs: share
  propagate_moments: expand
  certify_theorem1: theorem1
  evaluate_theorem6: theorem6
  format_table: format
  plot_moments: plot
  plot_radii: plot
  plot_continuity: plot
  plot_theory: plot
  compare_table: compare
  plot_comparison: compare
  measure_agreement: compare
  judge_takeaways: compare

# How many jobs, or chains of them, make one group.
group-components: {prepare: 4, share: 40, expand: 20, theorem1: 40, theorem6: 10, format: 30, plot: 10, compare: 2}
