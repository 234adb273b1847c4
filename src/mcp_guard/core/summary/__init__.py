"""What is sent to a summarizing model, and what is made of the sentences that it chooses."""
