"""Reads printed text, offline, with RapidOCR."""
