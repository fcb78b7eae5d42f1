"""Measures Millrace beside Apache Kafka and the floor. docs/performance.md gives the method."""
