$schema: https://json-schema.org/draft/2020-12/schema
description: The keys of config.yaml, which explains them.

$defs:
  count: &count {type: integer, minimum: 1}
  optional_count: &optional_count {type: [integer, "null"], minimum: 1}
  size: &size {type: number, minimum: 0}
  positive: &positive {type: number, exclusiveMinimum: 0}
  share: &share {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1}
  list: &list {type: array, minItems: 1, uniqueItems: true}
  section: &section {type: object, additionalProperties: false}
  datasets: &datasets
    <<: *list
    items: &dataset {enum: [inif, indf, dndf, cornell, wisconsin, texas, cora, citeseer, chameleon, squirrel, toy]}
  graph6_sets: &graph6_sets
    <<: *list
    items: {enum: [graph8c, sr16622, sr251256, sr261034, sr281264, sr291467]}
  graph_sets: &graph_sets
    <<: *list
    items: {enum: [mutag, proteins, imdb-binary, imdb-multi, collab, er-1, er-2, er-3, er-4, sbm-1, sbm-2]}
  block_model: &block_model
    <<: *section
    properties: {blocks: *count, within: &chance {type: number, minimum: 0, maximum: 1}, between: *chance}
  layers: &layers {<<: *list, items: *count}
  activation: &activation {enum: [relu, gelu, tanh, sigmoid]}
  activations: &activations {<<: *list, items: *activation}
  methods: &methods
    <<: *list
    items: {enum: [t1, t2-tr, 1d-t1, 1d-t2-tr, 1d-t2-gc, ptpe, sampling]}
  noise: &noise
    <<: *section
    properties: {sigma: *positive, rho: {type: number, minimum: -1, maximum: 1}, gamma: *size}

<<: *section
properties:
  seed: {type: [integer, string], minimum: 0, pattern: ^paper$}
  seeds: {<<: *count, maximum: 100}
  accuracy_seeds:
    <<: *section
    properties: {count: {<<: *count, maximum: 100}, datasets: *datasets}
  datasets: *datasets
  own_datasets:
    type: object
    additionalProperties:
      <<: *section
      required: [edges, features, labels]
      properties:
        edges: &file {type: string, minLength: 1}
        features: *file
        labels: *file
        undirected: {type: boolean}
        layout: &layout
          <<: *section
          properties:
            id_column: &column {type: [string, integer]}
            label_column: *column
            drop_columns: &columns {type: array, items: *column}
            keep_columns: *columns
            edge_columns: {<<: *columns, minItems: 2, maxItems: 3}
            by_position: {type: array, items: {enum: [features, noise]}}
            sheet: {type: [string, integer, array], items: *column}
            header: &roles {type: array, items: {enum: [edges, features, labels, noise]}}
            no_header: *roles
            first_node: {type: integer, enum: [0, 1]}
            decimal: {enum: [".", ","]}
        components: *optional_count
        noise_std: &noise_level {type: [number, string], exclusiveMinimum: 0}
        noise_relative: *noise_level
        training_share: *share
  own_models:
    type: object
    propertyNames: {pattern: "^[A-Za-z][A-Za-z0-9_-]*$"}
    additionalProperties:
      <<: *section
      required: [model, features]
      properties:
        model: *file
        features: {type: [string, object], minLength: 1, minProperties: 1, additionalProperties: *file}
        edges: *file
        labels: *file
        undirected: {type: boolean}
        regression: {type: boolean}
        layout: *layout
        noise_std: &any_noise
          {type: [number, string, object], minimum: 0, minProperties: 1, additionalProperties: {type: [number, string], minimum: 0}}
        noise_relative: *any_noise
        noise_kind: {enum: [gaussian, uniform, laplace]}
        noise_flip:
          additionalProperties: &probabilities {<<: *chance, type: [number, array], minItems: 1, maxItems: 2, items: *chance}
          <<: *probabilities
          type: [number, array, object]
        noise_edges: {<<: *probabilities, type: [number, array, string]}
        directed: {type: boolean}
        missing: {type: boolean}
        below: &output_limit {type: [number, string, array], minItems: 1, items: {type: number}}
        above: *output_limit
        within: *any_noise
        within_relative: *any_noise
        risk:
          <<: *section
          properties:
            runs: {type: integer, minimum: 100}
            confidence: *share
        calibration:
          <<: *section
          properties:
            features: {type: [string, object], minLength: 1, minProperties: 1, additionalProperties: *file}
            edges: *file
            labels: *file
            truth: *file
            nodes: *file
            coverage: *share
            already_noisy: {type: boolean}
        certificate:
          <<: *section
          properties:
            method: {enum: [linear, quadratic, sampled, node-lipschitz, theorem1, bit-smoothing]}
            norm: {type: [number, string], enum: [0, 1, 2, inf, .inf]}
            max_units: {type: integer, minimum: 0}
            limits: {type: array, minItems: 2, maxItems: 2, items: {type: number}}
  mirror: {type: [string, "null"]}
  progress: {enum: [auto, bar, jobs]}
  download_retries: {type: integer, minimum: 0}
  compute:
    <<: *section
    properties:
      device: {enum: [cpu, gpu, jax-cpu]}
      dense_datasets: {<<: *datasets, minItems: 0}
      warm_start: {type: boolean}
      memory_gb: {type: [number, "null"], exclusiveMinimum: 0}
  shards: {type: object, propertyNames: *dataset, additionalProperties: {type: integer, minimum: 1, maximum: 1000}}
  real_data:
    <<: *section
    properties: {components: *count, relative_noise: *positive, training_share: *share}
  synthetic:
    <<: *section
    properties:
      graph:
        <<: *section
        properties:
          group_size: {<<: *count, maximum: 5000}
          degree_within: *size
          degree_between: *size
          features: *count
          mean: {type: number}
      training_share: *share
      unseen_graphs: *count
      noise:
        <<: *section
        properties: {inif: *noise, indf: *noise, dndf: *noise}
  models:
    <<: *section
    properties: {layers: *layers, activations: *activations, sgc_activations: *activations}
  training:
    <<: *section
    properties:
      learning_rate: *positive
      hidden: *optional_count
      epochs: *optional_count
      unlisted:
        <<: *section
        properties: {hidden: *count, epochs: *count}
  moments:
    <<: *section
    properties:
      methods: *methods
      draws: {type: integer, minimum: 2}
      full_covariance_limit: {type: integer, minimum: 0}
  certificates:
    <<: *section
    properties:
      delta: *share
      moments: *methods
      smoothing:
        <<: *section
        properties: {selection_draws: *count, draws: *count}
  generalization:
    <<: *section
    properties:
      draws: {<<: *count, maximum: 5000}
      pairs: {type: integer, minimum: 2}
      eps: *share
      delta: *share
      covering_eps: {<<: *list, items: *share}
      concentration_trials: *count
  attacks:
    <<: *section
    properties: {sampled_datasets: {<<: *datasets, minItems: 0}, nodes: *count}
  ceilings:
    <<: *section
    properties: {nodes: *count, draws: *count, max_units: *count}
  tuned_smoothing:
    <<: *section
    properties: {tuning_nodes: *count, tuning_draws: {type: integer, minimum: 100}, least_kept: *share}
  transductive:
    <<: *section
    properties: {layers: *count, activation: *activation, prior_share: *share, delta: *share, draws: *count}
  demo:
    <<: *section
    properties: {datasets: *datasets, layers: *layers, activations: *activations}
  theory:
    <<: *section
    properties:
      separation:
        <<: *section
        properties: {datasets: *graph6_sets, ks: *layers, rounds: *layers, width: *count, draws: *count}
      gin:
        <<: *section
        properties:
          datasets: *graph_sets
          folds: {type: integer, minimum: 3}
          layers: *count
          hidden: *count
          social_hidden: *count
          learn_eps: {type: boolean}
          epochs: *count
          learning_rate: *positive
          halve_every: *count
          batch_size: *count
      bounds:
        <<: *section
        properties:
          datasets: *graph_sets
          layers: {<<: *list, items: {type: integer, minimum: 2}}
          hidden: *count
          epochs: *count
          learning_rate: *positive
          batch_size: *count
          training_share: *share
          margin: *positive
          delta: *share
      collab_graphs: {type: integer, minimum: 10}
      synthetic:
        <<: *section
        properties:
          graphs: {type: integer, minimum: 10}
          nodes: {<<: *count, maximum: 5000}
          features: *count
          sets:
            <<: *section
            properties:
              er-1: *block_model
              er-2: *block_model
              er-3: *block_model
              er-4: *block_model
              sbm-1: *block_model
              sbm-2: *block_model
