"""The map's prior: what transmitters' positions say of each spot, and how a survey corrects it."""
