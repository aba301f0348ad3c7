"""What a model is and offers: simulation, responses, reduction, saving and export."""
