"""From files to rows and maps. Every job shares this one path, which docs/architecture.md follows."""
