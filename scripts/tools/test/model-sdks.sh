from_pypi anthropic==2.25.0 openai==3.77.0 google-genai==3.12.0 requests==2.34.2 websockets==17.4
