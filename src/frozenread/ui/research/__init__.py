"""Research tools: single views, sensitivity, patch selection and the model picker."""
