"""Plan shards, process one shard, drive a run."""
