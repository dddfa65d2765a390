"""What the wearer hears about open questions. The refusals are in refusal_messages.py."""

from edgecap_runtime.utterance import Utterance

NOT_SURE = "I cannot tell that from this view."
ONLY_WHAT_I_SEE = "I can only say what I see."
OF_THE_LAST_VIEW = "Of the last view:"
NOT_INSTALLED = "I cannot answer that, because the model for open questions is not installed."
CONFIRM_DOWNLOAD = "To answer that, I must first download a model of 1 gigabyte. Shall I? Say yes or no."
NOT_DOWNLOADED = "I have downloaded nothing."
DOWNLOADING = "I am downloading the model for open questions, which takes a few minutes."
DOWNLOADED = "The model for open questions is ready. Please ask again."
DOWNLOAD_FAILED = Utterance("answer", "The model for open questions could not be downloaded.")
MODEL_FAILED = Utterance("answer", "The model for open questions failed.")
SERVER_FAILED = Utterance("answer", "The server did not answer, so I am on my own.")
YES = "yes"
NO = "no"


def server_says(answer: str) -> str:
    return f"The server's model says, and may be wrong: {answer}."
