"""What a survey shows of the transmitters themselves: where they stand, and which are one device."""
