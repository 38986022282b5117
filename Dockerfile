# The server's image. See docs/deployment.md.
#   docker build --tag jagfeed:0.1.0 .
#   docker build --tag jagfeed:0.1.0-cuda --target cuda .

# Both must be Debian 12, whose packages packages.txt names.
ARG BUILD_BASE=docker.io/library/debian:12-slim
ARG RUN_BASE=docker.io/library/debian:12-slim

FROM ${BUILD_BASE} AS build
WORKDIR /src
COPY packages.txt .
RUN apt-get update -qq \
 && sed -n '/^# To build/,/^$/p' packages.txt | grep '^[^#]' \
    | DEBIAN_FRONTEND=noninteractive xargs apt-get install -qq -y --no-install-recommends
COPY . .
ARG JOBS
# It also finds the packages whose libraries the server links, so that there is no second list.
RUN cmake -S . -B /build -G Ninja -DJAGFEED_CUDA=OFF \
 && cmake --build /build --target jagfeed-server --parallel ${JOBS} \
 && install -D --strip /build/server/jagfeed-server /out/bin/jagfeed-server \
 && objdump -p /out/bin/jagfeed-server | awk '$1 == "NEEDED" { print "*-linux-gnu/" $2 }' \
    | xargs dpkg --search > /owners \
 && cut -d: -f1 /owners | sort -u > /out/packages

FROM build AS build-cuda
ARG PIP_CERT
RUN python3 -m venv /venv \
 && /venv/bin/pip install --quiet --no-cache-dir --no-deps --target /cuda -r requirements-cuda.txt \
 && ln -s lib /cuda/nvidia/cu13/lib64 \
 && ln -s libcudart.so.13 /cuda/nvidia/cu13/lib/libcudart.so
ARG JOBS
# Naming the kernel makes a missing toolkit an error.
RUN export PATH=$PATH:/cuda/nvidia/cu13/bin \
 && cmake -S . -B /build -DJAGFEED_CUDA=ON \
 && cmake --build /build --target jagfeed_kernel jagfeed-server --parallel ${JOBS} \
 && install -D --strip /build/server/jagfeed-server /out/bin/jagfeed-server \
 && cp /cuda/nvidia_cuda_runtime-*/licenses/License.txt /out/cuda-runtime.txt

FROM ${RUN_BASE} AS runtime
COPY --from=build /out/packages /usr/local/share/jagfeed/packages
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive xargs apt-get install -qq -y --no-install-recommends \
    < /usr/local/share/jagfeed/packages \
 && apt-get clean && rm -r /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-log-init --shell /usr/sbin/nologin jagfeed \
 && install -d -o jagfeed -g jagfeed -m 0700 /jagfeed-data
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# The default data directory is then the volume. Setting it would rule out --in-memory.
WORKDIR /
VOLUME /jagfeed-data
# The server refuses this address until it has TLS and tokens, or JAGFEED_INSECURE.
ENV JAGFEED_LISTEN=0.0.0.0:7455
EXPOSE 7455 7456
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s CMD ["jagfeed-server", "--check-health"]
ENTRYPOINT ["jagfeed-server"]

# CUDA's runtime is linked in, and NVIDIA's container toolkit brings the driver.
FROM runtime AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute
COPY --from=build-cuda /out/cuda-runtime.txt /usr/local/share/jagfeed/
COPY --from=build-cuda /out/bin/jagfeed-server /usr/local/bin/

# Last, so that it is the default.
FROM runtime AS cpu
COPY --from=build /out/bin/jagfeed-server /usr/local/bin/
