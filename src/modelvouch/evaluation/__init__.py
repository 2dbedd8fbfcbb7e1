"""The offline gate: is the candidate as good?"""
