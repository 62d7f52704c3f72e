# One image for CUDA and for the CPU: PyTorch's Linux wheels carry their own CUDA libraries.
# From the repository's root: docker build -f docker/Dockerfile -t yolofw .
ARG PYTHON_VERSION=3.11
FROM python:${PYTHON_VERSION}-slim-bookworm

# torch.compile builds its kernels with the system's compiler.
# Debian keeps only the newest version of a package, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/venv/bin:$PATH
WORKDIR /opt/source

# The slowest layer depends on no file, and the next only on pyproject.toml.
# TORCH_INDEX names the package index of another PyTorch build, such as the far smaller one for the CPU.
ARG TORCH_INDEX=""
ARG TORCH_VERSION=2.14.1
ARG TORCHVISION_VERSION=0.29.1
RUN python -m venv /opt/venv \
    && PIP_INDEX_URL="$TORCH_INDEX" pip install "torch==$TORCH_VERSION" "torchvision==$TORCHVISION_VERSION"

COPY pyproject.toml ./
RUN python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*project['dependencies'], *project['optional-dependencies']['onnx'], sep='\n')" > requirements.txt \
    && pip install --requirement requirements.txt

COPY README.md LICENSE ./
COPY configs configs
COPY yolofw yolofw
RUN pip install --no-deps .

# Any user id may be given at run time, so that results belong to the caller: the home is open to all,
# and USER is set because PyTorch looks up a name that such an id lacks.
RUN useradd --uid 1000 --no-create-home --home-dir /home/yolofw yolofw \
    && install --directory --mode 1777 /home/yolofw /workspace /workspace/runs
ENV HOME=/home/yolofw USER=yolofw
USER 1000
WORKDIR /workspace
ENTRYPOINT ["yolofw"]
CMD ["--help"]
