# For `--sdm conda`: what jobs import, at the versions of requirements.txt.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - filelock==4.7.0
      - huggingface-hub==2.9.0
      - jinja2==3.1.6
      - matplotlib==3.11.2
      - networkx==3.6.1
      - numpy==2.4.6
      - onnx==1.24.0
      - opencv-python-headless==5.1.0.95
      - openvino==2026.5.1
      - pandas==3.1.2
      - pillow==13.0.0
      - pydantic==2.14.4
      - pydicom==3.0.2
      - pyyaml==6.0.5
      - safetensors==0.8.0
      - scikit-fuzzy==0.5.0
      - scikit-learn==1.9.1
      - scipy==1.17.1
      - seaborn==0.13.2
      - timm==1.0.32
      - torch==2.14.1
      - torchvision==0.29.1
      - tqdm==4.70.2
