# From the root of the checkout: docker build -f packaging/docker/Dockerfile -t millrace .
FROM debian:12-slim AS build
COPY . /source
RUN /source/dev package

FROM debian:12-slim
RUN --mount=from=build,source=/source/build/package,target=/package \
    apt-get update && apt-get install -y --no-install-recommends /package/millrace_*.deb && rm -rf /var/lib/apt/lists/*
USER millrace
# The container is the boundary: publish the ports only where they may be reached.
ENV KAFKA_LOG_DIRS=/var/lib/millrace KAFKA_LISTENERS=PLAINTEXT://:9092 KAFKA_HTTP_LISTENER=0.0.0.0:9644
VOLUME /var/lib/millrace
EXPOSE 9092 9644
ENTRYPOINT ["millrace"]
CMD ["serve"]
