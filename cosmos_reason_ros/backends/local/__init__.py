"""The model in this process, through transformers. Of these modules only `backend` and `drafts` import quickly."""
