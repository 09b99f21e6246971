# The paper's settings. Override any of them on the command line:
#   snakemake --cores 2 --config datasets='[cora,cornell]' training='{epochs: 200}'

# `paper` follows the authors' random streams, and so trains their very models; what is not in the paper gets seed 0.
# From a number, every job derives its own seed.
seed: paper
# How often to run everything: with seed, seed + 1, ..., or with paper, 1, 2, ... The summary tables hold the means.
seeds: 1
# These datasets' accuracies get at least this many seeds, because a split moves them most.
# Under `seed: paper` the added ones only measure that noise, and stay out of the means.
accuracy_seeds:
  count: 5
  datasets: [inif, indf, dndf, cornell, wisconsin, texas]

datasets: [inif, indf, dndf, cornell, wisconsin, texas, cora, citeseer, chameleon, squirrel]

# Your own graphs, from files as in docs/tasks/files.md. Give each a name, and list that under `datasets`.
own_datasets:
#  friends:
#    edges: data/edges.csv
#    features: data/features.csv
#    labels: data/labels.csv # Every node needs one.
#    # The rest is optional. The defaults are those of `real_data`.
#    undirected: true
#    components: null # Keeps the features as they are, as a noise file does too.
#    noise_std: 0.1 # Or noise_relative. Either is a number or a file.
#    training_share: 0.5

# Your own trained models, from uamp.save_model, for the target `own_models`.
own_models:
#  sage:
#    model: sage.safetensors
#    features: data/features.csv
#    noise_std: 0.1 # Or noise_relative.

# A folder or an http(s) address to take the downloads from. It replaces the scheme and host of each
# URL in workflow/resources/downloads.tsv.
mirror: null
download_retries: 3

# `bar` shows a run's progress in a few lines, and `jobs` lists every job. `auto` is `bar` for the demo alone.
progress: auto

compute:
  device: cpu # Or gpu, for training, sampling, smoothing and the dense covariances.
  dense_datasets: [dndf, chameleon, squirrel] # Most of their node pairs matter. The others' stay on the CPU.
  memory_gb: null # The most working memory for a job's analysis. null keeps work that can be divided below 2.5.
  warm_start: true # On one machine, fork the jobs from a process that has imported the libraries.

# Split these datasets' nodes into so many jobs for each of the moments, certificates and attacks.
# Your own get one for each 10 MB of their edges' file, unless they are listed.
shards: # {friends: 8}

real_data:
  components: 5 # The features are reduced to at most this many by SVD.
  relative_noise: 0.05 # An entry's standard deviation, over its magnitude.
  training_share: 0.25

synthetic:
  # inif, indf and dndf share this graph, and differ only in their noise.
  graph: {group_size: 128, degree_within: 8, degree_between: 4, features: 3, mean: 2}
  training_share: 0.7
  unseen_graphs: 5 # The SGCs are tested on this many further graphs.
  # rho correlates the features of a node, and gamma couples neighbours.
  noise:
    inif: {sigma: 0.25, rho: 0, gamma: 0}
    indf: {sigma: 0.25, rho: 0.5, gamma: 0}
    dndf: {sigma: 1, rho: 0.5, gamma: 1.5}

models:
  layers: [2, 3] # A GCN's hidden layers, before the convolution that gives its logits; an SGC's hops.
  activations: [relu, gelu, tanh, sigmoid]
  sgc_activations: [tanh] # On the output of an SGC. The paper's linear SGC is always trained too.

training:
  learning_rate: 0.001
  # null takes each model's own width and epochs from workflow/resources/paper/accuracy.csv.
  hidden: null
  epochs: null
  # For a model that the paper does not list.
  unlisted: {hidden: 8, epochs: 500}

moments:
  # Each is measured against sampling-cv.
  methods: [t1, t2-tr, ptpe, 1d-t1, 1d-t2-tr, 1d-t2-gc, sampling]
  draws: 10000
  # The covariances between nodes are compared too where nodes x classes is at most this.
  full_covariance_limit: 4096

certificates:
  delta: 0.05
  moments: [sampling, ptpe, 1d-t2-gc, t1] # Theorem 1 is evaluated on each of these.
  smoothing: {selection_draws: 100, draws: 9900}

generalization:
  draws: 100 # For each node's distribution.
  pairs: 2000 # Of nodes, for FCD's correlation with the outputs. Each costs three transport problems.
  eps: 0.99 # Of the corrected variant. The published one always has the paper's 0.99.
  delta: 0.05
  covering_eps: [0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 0.99]
  concentration_trials: 20000

# The target `extensions` certifies and attacks each GCN's test nodes: all, or a seeded sample on these datasets.
attacks:
  sampled_datasets: [chameleon, squirrel]
  nodes: 200

# On so many of those that are right, it estimates the ceiling under noise, and runs `quadratic` on the ReLU models.
ceilings:
  nodes: 20
  draws: 200
  max_units: 150

# It also runs smoothing at the sigma with the largest mean radius on at most so many training nodes.
tuned_smoothing:
  tuning_nodes: 500
  tuning_draws: 1000
  least_kept: 0.75 # The vote must be right on this share of the nodes on which the model is.

# It also bounds the test error of this GCN on each dataset.
transductive:
  layers: 2
  activation: relu
  prior_share: 0.5 # Of the training nodes. The bounds are taken on the others.
  delta: 0.05
  draws: 4000

# What the target `demo` covers. `toy` is a generated dataset that is treated like the real ones.
demo:
  datasets: [toy, dndf]
  layers: [2]
  activations: [relu, sigmoid]

# The target `theory`. docs/reproduction/theory.md says what these defaults leave out.
theory:
  # Which graphs the Weisfeiler-Leman tests and randomly initialised models tell apart.
  separation:
    datasets: [graph8c, sr16622, sr251256, sr261034, sr281264, sr291467]
    ks: [1, 2, 3, 4]
    rounds: [1, 2, 3, 4, 5, 6] # Of messages.
    width: 64
    draws: 1 # Of each model's weights.

  gin:
    datasets: [proteins, imdb-binary] # Published too: imdb-multi, collab.
    folds: 10
    layers: 4
    hidden: 32
    social_hidden: 64 # For IMDB and COLLAB.
    learn_eps: false
    epochs: 150
    learning_rate: 0.01
    halve_every: 50
    batch_size: 32

  # A GCN and an MPGNN of each depth on each dataset.
  bounds:
    datasets: [proteins, imdb-binary, imdb-multi, collab, er-1, er-2, er-3, er-4, sbm-1, sbm-2]
    layers: [2, 4, 6, 8] # The readout counts as one.
    hidden: 128
    epochs: 20
    learning_rate: 0.01
    batch_size: 32
    training_share: 0.9
    margin: 1
    delta: 0.05

  collab_graphs: 500 # A random sample of its 5000.

  synthetic:
    graphs: 200
    nodes: 100
    features: 16
    # The probability of an edge within a block, and between two.
    sets:
      er-1: {blocks: 1, within: 0.1, between: 0}
      er-2: {blocks: 1, within: 0.3, between: 0}
      er-3: {blocks: 1, within: 0.5, between: 0}
      er-4: {blocks: 1, within: 0.7, between: 0}
      sbm-1: {blocks: 2, within: 0.3, between: 0.1}
      sbm-2: {blocks: 3, within: 0.4, between: 0.05}
