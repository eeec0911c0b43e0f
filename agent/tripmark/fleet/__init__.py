"""Operations: the list of devices, the monitor that hears them, and challenges."""
