"""Reading and writing text: files, parallel corpora, tokens, subwords and markup."""
