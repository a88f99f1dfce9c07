"""What a peer, the coordinator and the server do in a round."""
