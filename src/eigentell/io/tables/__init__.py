"""Tables, text and dialogues."""
