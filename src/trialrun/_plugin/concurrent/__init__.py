"""`--llm-jobs`: running the bodies of later trials and cases ahead, while pytest goes through them in order."""
