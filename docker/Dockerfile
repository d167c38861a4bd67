# Build from the repository's root. docs/gpu.md lists the variants, the CPU-only one among them.
# CuPy's wheels bring all of CUDA but the driver. NVIDIA's own bases would refuse the older drivers that CUDA 12 is for.
ARG BASE=ubuntu:24.04

FROM ${BASE} AS python
# Versions are left to the base, which may be any Ubuntu or Debian with Python 3.11 or newer.
# hadolint ignore=DL3008
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
ARG EXTRAS=cuda13,dask
# The CuPy that the tests run on, as in constraints.txt.
ARG CUPY=14.2.0
COPY pyproject.toml README.md LICENSE /source/
COPY gputex /source/gputex
RUN printf 'cupy-cuda%sx==%s\n' 12 "${CUPY}" 13 "${CUPY}" >/source/cupy.txt \
    && python3 -m venv /opt/gputex \
    && /opt/gputex/bin/pip install --no-cache-dir --constraint /source/cupy.txt "/source[${EXTRAS}]"

FROM python
COPY --from=build /opt/gputex /opt/gputex
# Every cache goes to /tmp, so that any user id works, and so does a read-only root file system.
# A volume that is mounted at /tmp/cache keeps the compiled kernels. A new one takes this folder's permissions.
RUN install --directory --mode 1777 /tmp/cache
ENV PATH=/opt/gputex/bin:${PATH} \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/cache/numba \
    CUPY_CACHE_DIR=/tmp/cache/cupy \
    MPLCONFIGDIR=/tmp/cache/matplotlib
# What the container runtime is to mount of the driver, and where Kubernetes on some clouds puts it.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
WORKDIR /data
USER 10001:10001
ENTRYPOINT ["gputex"]
CMD ["--help"]
