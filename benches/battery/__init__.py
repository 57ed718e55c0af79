"""The calibration battery: do `ok` intervals hold the truth as often as they say?"""
