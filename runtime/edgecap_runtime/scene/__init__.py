"""What a view holds, in words: descriptions, finding, regions, photo search and printed text."""
