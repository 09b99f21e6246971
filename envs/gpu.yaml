# As cpu.yaml, with JAX's CUDA libraries: for the jobs that obey `compute.device: gpu`.
# CUDA 12, unlike 13, also runs on drivers before 580 and on the V100.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - beautifulsoup4==4.15.0
      - equinox==0.13.8
      - jax[cuda12]==0.10.2
      - jaxtyping==0.3.11
      - jinja2==3.1.6
      - lazy-loader==0.6
      - llvmlite==0.50.0
      - matplotlib==3.11.2
      - ml-dtypes==0.6.0
      - networkx==3.6.1
      - numba==0.68.1
      - numpy==2.4.6
      - openpyxl==3.1.5
      - optax==0.2.9
      - pandas==3.1.2
      - plotly==7.3.0
      - pooch==1.9.0
      - pot==0.9.7.post1
      - psutil==7.2.2
      - requests==2.34.2
      - safetensors==0.8.0
      - scipy==1.17.1
      - threadpoolctl==3.8.0
      - tqdm==4.70.2
