# Three brokers and ZooKeeper, for development: docker compose -f packaging/docker/compose.yaml up
# From the host the brokers are localhost:19092, 29092 and 39092, and the console is http://localhost:9644.
name: millrace

x-broker: &broker
  build:
    context: ../..
    dockerfile: packaging/docker/Dockerfile
  depends_on: [zookeeper]
  stop_grace_period: 1m
  restart: on-failure

x-settings: &settings
  KAFKA_ZOOKEEPER_CONNECT: zookeeper:2181
  KAFKA_LISTENERS: INSIDE://:9092,HOST://:9093
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT
  KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
  KAFKA_HTTP_KAFKA_LISTENER: INSIDE

services:
  zookeeper:
    image: zookeeper:3.9
    environment:
      ZOO_ADMINSERVER_ENABLED: "false"
    volumes: ["zookeeper-data:/data", "zookeeper-log:/datalog"]

  broker-1:
    <<: *broker
    environment:
      <<: *settings
      KAFKA_BROKER_ID: "1"
      KAFKA_ADVERTISED_LISTENERS: INSIDE://broker-1:9092,HOST://localhost:19092
      KAFKA_HTTP_HOSTS: broker-1
    ports: ["127.0.0.1:19092:9093", "127.0.0.1:9644:9644"]
    volumes: ["broker-1:/var/lib/millrace"]

  broker-2:
    <<: *broker
    environment:
      <<: *settings
      KAFKA_BROKER_ID: "2"
      KAFKA_ADVERTISED_LISTENERS: INSIDE://broker-2:9092,HOST://localhost:29092
      KAFKA_HTTP_HOSTS: broker-2
    ports: ["127.0.0.1:29092:9093"]
    volumes: ["broker-2:/var/lib/millrace"]

  broker-3:
    <<: *broker
    environment:
      <<: *settings
      KAFKA_BROKER_ID: "3"
      KAFKA_ADVERTISED_LISTENERS: INSIDE://broker-3:9092,HOST://localhost:39092
      KAFKA_HTTP_HOSTS: broker-3
    ports: ["127.0.0.1:39092:9093"]
    volumes: ["broker-3:/var/lib/millrace"]

volumes:
  zookeeper-data:
  zookeeper-log:
  broker-1:
  broker-2:
  broker-3:
