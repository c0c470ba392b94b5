"""Copying a version of a dataset out of the home: to a folder, to S3 or to the Hugging Face Hub."""
