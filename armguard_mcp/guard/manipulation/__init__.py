"""What the hand holds, the scene, touches, and the steps of a pick or a place."""
