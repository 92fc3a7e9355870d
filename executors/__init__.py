"""Get evidence: the parallel DAG executor and the interleaved loop."""
