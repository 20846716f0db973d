# From the repository's root:
#   docker build -f deploy/Dockerfile -t trackfleet .
#   docker build -f deploy/Dockerfile -t trackfleet:gpu --build-arg EXTRAS=[deep] .
# PyTorch's wheels bring their own CUDA libraries, so one base serves both, with one version of Python and Ray.
FROM python:3.12-slim

# KubeRay's health checks call wget.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=""
COPY pyproject.toml README.md /src/
COPY trackfleet /src/trackfleet
# hadolint ignore=DL3013
RUN pip install --no-cache-dir "/src${EXTRAS}" "ray[default]" && rm -rf /src && useradd --create-home --uid 1000 ray

USER 1000
WORKDIR /home/ray
ENV RAY_USAGE_STATS_ENABLED=0
CMD ["trackfleet", "--help"]
