"""The reference scores every token of the replies that a host wrote."""
