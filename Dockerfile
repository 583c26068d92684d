# docs/install.md says how to run this image.
FROM debian:12-slim AS base
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --create-home --uid 1000 kbuild \
 && install --directory --owner kbuild --group kbuild /work /home/kbuild/.cache

FROM base AS build
RUN apt-get update && apt-get install --yes --no-install-recommends curl
USER kbuild
COPY --chown=kbuild:kbuild . /work
WORKDIR /work
RUN mkdir /tmp/kbuild \
 && tar --extract --file "$(ci/dist)" --directory /tmp/kbuild --strip-components 1

FROM base
COPY --from=build --chown=root:root /tmp/kbuild /usr/local
USER kbuild
WORKDIR /work
VOLUME /home/kbuild/.cache
ENTRYPOINT ["kbuild"]
CMD ["--help"]
