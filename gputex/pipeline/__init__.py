"""From files to rows: listing, the plan, samples, workers and checkpoints. Every job shares it."""
