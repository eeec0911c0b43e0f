"""The status page and the metrics. Both only read."""
