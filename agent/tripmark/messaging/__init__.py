"""What devices and operations say to each other, and the MQTT connection that carries it."""
