"""What is sent to a summarizing model, and which of its answers may be believed."""
