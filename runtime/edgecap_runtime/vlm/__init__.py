"""The vision-language model, which answers open questions and drafts captions."""
