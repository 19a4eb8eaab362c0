# Build from the repository's root: docker build -f deploy/Dockerfile -t driftwarden:0.1.0 .
FROM python:3.12-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/driftwarden \
    && /opt/driftwarden/bin/pip install --no-cache-dir "/source[mqtt,opcua,registry]"

FROM python:3.12-slim
COPY --from=build /opt/driftwarden /opt/driftwarden
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin driftwarden \
    && install -d -o driftwarden /var/cache/driftwarden
# The kernels are compiled for the host's processor on the first start, and cached here.
ENV PATH=/opt/driftwarden/bin:$PATH XDG_CACHE_HOME=/var/cache/driftwarden
USER 10001
EXPOSE 8066
ENTRYPOINT ["driftwarden"]
CMD ["--help"]
