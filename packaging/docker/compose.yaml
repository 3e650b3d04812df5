# A throwaway node for a test suite. See docs/install.md.
#
#   export HALFWAY_ROOT_KEY=$(openssl rand -base64 32)
#   docker compose -f packaging/docker/compose.yaml up --wait
services:
  halfway:
    build: ../..
    image: halfway
    environment:
      HALFWAY_HOST: localhost,halfway
      HALFWAY_ROOT_KEY_FILE: /run/secrets/root-key
      # Docker's networks. Only this machine can reach the published port.
      HALFWAY_ALLOW_PLAINTEXT: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
    ports:
      - 127.0.0.1:7443:7443
    secrets:
      - root-key

secrets:
  root-key:
    environment: HALFWAY_ROOT_KEY
