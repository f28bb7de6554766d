# From the root of the checkout: docker build --file deploy/Dockerfile --tag execsvc .
FROM python:3.11-slim AS build
ARG EXTRAS=onnx,grpc
COPY . /source
RUN python -m venv /opt/execsvc \
    && /opt/execsvc/bin/pip install --no-cache-dir \
        --constraint /source/requirements/dev.txt "/source${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home --home-dir /var/lib/execsvc execsvc \
    && install --directory --owner execsvc --mode 0700 /var/lib/execsvc
COPY --from=build /opt/execsvc /opt/execsvc
USER 10001
WORKDIR /var/lib/execsvc
VOLUME /var/lib/execsvc

# The socket is for the probe, which thus needs no certificate when TLS is on.
ENV PATH=/opt/execsvc/bin:$PATH \
    EXECSVC_LISTEN=unix:/tmp/execsvc.sock,0.0.0.0:7400 \
    EXECSVC_TARGET=unix:/tmp/execsvc.sock \
    EXECSVC_HTTP=0.0.0.0:8000 \
    EXECSVC_DATA_DIR=/var/lib/execsvc/data \
    EXECSVC_AUTH_FILE=/run/secrets/execsvc
EXPOSE 7400 8000

# Docker allows a probe only the statuses 0 and 1.
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s CMD execsvc check || exit 1
ENTRYPOINT ["execsvc"]
CMD ["serve"]
