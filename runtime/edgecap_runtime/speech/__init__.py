"""Text to sound. pyttsx3 renders it, and we play it, since pyttsx3 can neither be interrupted nor fail."""
