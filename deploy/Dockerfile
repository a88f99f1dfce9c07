# From the top of the checkout:  docker build -f deploy/Dockerfile -t p2prec:local .
FROM python:3.14-slim

# KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md deploy/install.sh /src/
COPY p2prec /src/p2prec
# A RayJob is submitted through Ray's dashboard, which comes with ray[default].
RUN PIP_NO_CACHE_DIR=1 /src/install.sh /opt/p2prec /src "ray[default]" \
    && ln -s /opt/p2prec/bin/ray /opt/p2prec/bin/p2prec /usr/local/bin/

RUN useradd --create-home --uid 1000 p2prec
USER 1000
WORKDIR /home/p2prec
ENV PATH=/opt/p2prec/bin:$PATH
