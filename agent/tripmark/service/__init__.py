"""The agent: checks on a schedule, and reports to the log and over MQTT."""
