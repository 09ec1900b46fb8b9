"""From what the user named to a scene, its pixels, and which of them count."""
