import gc

# Importing the SDKs and frameworks otherwise spends a third of its time looking for garbage.
gc.set_threshold(100_000)
