"""The bounds on a request's size, work and reply. `docs/server.md` states them."""

# The body
MAX_TEXT_BODY_BYTES = 1 << 20
MAX_IMAGE_BODY_BYTES = 32 << 20
MAX_FIELD_LENGTH = 100_000  # characters, unless the task sets a lower limit
MAX_LIST_LENGTH = 5000
MAX_IMAGE_PIXELS = 16_000_000
MAX_JPEG_PIXELS = 64_000_000  # a JPEG is decoded at a reduced scale

# Translation
MAX_ALTERNATIVES = 10
MAX_FILE_BODY_BYTES = 20 << 20
MAX_MARKUP_BYTES = 4 << 20  # of a text format, or of the XML in an archive
MAX_EXPANDED_BYTES = 64 << 20  # of an archive
MAX_DOCUMENT_LENGTH = 500_000  # characters to translate
MAX_CONFIRMED_LENGTH = 5000  # characters on each side of a confirmed segment
MAX_MEMORY_FILE_BYTES = 64 << 20

# All requests together
MAX_DOWNLOAD_BYTES = 128 << 20  # of translated files that have not expired
MAX_QUEUE_LENGTH = 256  # for short and for long requests, each
MAX_BATCH_TOKENS = 2000  # in one call to a network
MAX_BUFFERED_BYTES = 160 << 20  # of bodies
SMALL_BODY_BYTES = 16 << 10  # a body of this size is accepted even if the buffer is full

# The reply
MAX_JSON_MAP_CELLS = 250_000
MAX_PAGE_MAP_CELLS = 1_000_000
MAX_REPLY_BYTES = 8 << 20

# Seconds
IDLE_TIMEOUT = 10.0  # for a request's headers, and between two parts of its body
TRANSFER_TIMEOUT = 60.0  # for a whole body or reply
INFERENCE_TIMEOUT = 60.0
DOWNLOAD_LIFETIME = 600.0
GRACEFUL_SHUTDOWN_TIMEOUT = 2
FORCED_SHUTDOWN_TIMEOUT = 4.0
