"""The whole product on one machine, with nothing at hand: no model, no GPU and no broker."""
