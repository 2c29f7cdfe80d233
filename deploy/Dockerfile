# From the repository's root: docker build --file deploy/Dockerfile --tag ottla .

# This stage has a C compiler, for the compiled record loops.
FROM python:3.13 AS build
WORKDIR /source
COPY pyproject.toml setup.py MANIFEST.in README.md ./
COPY src src
RUN python -m venv /opt/ottla \
    && /opt/ottla/bin/pip install --no-cache-dir . \
    && /opt/ottla/bin/ottla --version | grep compiled

FROM python:3.13-slim
COPY --from=build /opt/ottla /opt/ottla
COPY deploy/entrypoint.sh deploy/healthcheck.sh /opt/ottla/bin/
RUN useradd --uid 1000 --user-group --home-dir /var/lib/ottla --no-create-home ottla \
    && install -d -o ottla -g root -m 775 /var/lib/ottla
ENV PATH=/opt/ottla/bin:$PATH
# Nothing could reach a console on the container's loopback. KAFKA_CONSOLE_ENABLED=true starts it.
ENV OTTLA_NO_CONSOLE=1
USER 1000
# The data goes to ./ottla-data, unless log.dirs says otherwise.
WORKDIR /var/lib/ottla
VOLUME /var/lib/ottla
EXPOSE 9092
HEALTHCHECK --interval=5s --timeout=3s --start-period=5m CMD ["healthcheck.sh"]
ENTRYPOINT ["entrypoint.sh"]
