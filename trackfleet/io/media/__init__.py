"""Decoding: videos, folders of images and zips of images."""
